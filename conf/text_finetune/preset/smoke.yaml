# @package _global_
model:
  name: untrained
train:
  epochs: 4
  lr: 0.01
