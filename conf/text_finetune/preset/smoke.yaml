# @package _global_
model:
  name: untrained
train:
  epochs: 6
  lr: 0.003
