"""Image files: which make up an object, and what their headers and planes say."""
