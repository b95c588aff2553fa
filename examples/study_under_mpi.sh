#!/bin/sh
# A small study on three MPI ranks: rank 0 distributes the jobs, and the other two run them.
# It needs mpi4py and an MPI library (`pip install mpi4py mpich`), and takes under a minute.
# On a cluster, use more ranks and a larger --scale, in a directory that all nodes share.
set -eu
mpiexec -n 3 python -m workflows.study bearing --scale quick --seeds 2 --out runs/study-under-mpi
