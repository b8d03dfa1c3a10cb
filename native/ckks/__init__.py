"""CKKS arithmetic on SEAL's raw coefficients, in the frames where a plan keeps them."""
