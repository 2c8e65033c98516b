"""What any job needs of its process: options, threads, MPI, progress, memory and disk."""
