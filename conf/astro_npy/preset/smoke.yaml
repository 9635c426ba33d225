# @package _global_
model:
  width: 8
train:
  batch_size: 8  # enough steps for the statistics of BatchNorm to settle
