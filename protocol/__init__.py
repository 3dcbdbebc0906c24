"""The protocol's schemas and test vectors, and the generator of the schemas and the reference pages."""
