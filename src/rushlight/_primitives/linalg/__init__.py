"""The primitives of linear algebra. Their operands are stacks of matrices."""
