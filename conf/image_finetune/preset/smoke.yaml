# @package _global_
model:
  name: test_resnet  # timm's own tiny network
  pretrained: false  # so that nothing is downloaded
data:
  size: 32
  jitter: false  # so that the loss falls within a few steps
train:
  epochs: 20
  batch_size: 16
  lr: 0.001
