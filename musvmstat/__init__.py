"""Maximum-utility support vector machines for binary decisions."""
