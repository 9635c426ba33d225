# @package _global_
# The sample is easy, so a small network and a short run will do.
model:
  filters: 256
train:
  epochs: 10
  batch_size: 32
