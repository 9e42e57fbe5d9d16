"""MPI and the gradient solvers. Internal; the only package that imports mpi4py."""
