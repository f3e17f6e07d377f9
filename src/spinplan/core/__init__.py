"""What follows from a model: scans, the roles and priors of parameters, information and simulation."""
