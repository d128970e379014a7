"""What the runners of TVM and TileLang share."""
