"""Sends messages past MPI's limit on a count, with that limit lowered so that they are small."""

import sys

import numpy as np

from handspring.solvers.communicator import join

comm, values = join(), np.arange(100_001.0)
pkl5 = sys.modules["mpi4py.util.pkl5"]  # importing it before `join` would start MPI
pkl5._bigmpi.blocksize = 1000
split, allocate = [], pkl5._BigMPI.__call__
pkl5._BigMPI.__call__ = lambda self, buffer: split.append(len(buffer)) or allocate(self, buffer)
assert comm.size == 2
np.testing.assert_equal(comm.broadcast(values if comm.is_root else None), values)
parts = comm.gather({"buffer": values + comm.rank})
np.testing.assert_equal(comm.scatter(parts[::-1])["buffer"], values + 1 - comm.rank)
assert sum(size >= len(values) for size in split) >= 3
