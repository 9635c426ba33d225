"""What a training loop calls: batches, epochs, checkpoints, devices and processes, for each framework."""
