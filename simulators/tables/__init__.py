"""Users' tables, in any of the usual formats."""
