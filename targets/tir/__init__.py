"""What the adapters of TVM and its descendants share."""
