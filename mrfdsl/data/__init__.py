"""Reading files, frames and arrays into the arrays that a model declares."""
