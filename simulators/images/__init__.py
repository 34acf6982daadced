"""Strong-lens images from deeplenstronomy configs, in nanomaggies."""
