"""The other CPU attention kernels. Each module yields every way that it can run a case."""
