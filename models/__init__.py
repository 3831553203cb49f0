"""Networks, data sets, training and evaluation."""
