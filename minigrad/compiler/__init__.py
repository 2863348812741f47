"""`compile`: rehearse a function once, and from then on replay what its kernels did."""
