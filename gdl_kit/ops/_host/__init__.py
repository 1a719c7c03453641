"""The kernels that run on the host, and the arrays and threads that they use."""
