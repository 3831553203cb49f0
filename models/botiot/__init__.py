"""The CNN-LSTM paper's experiment on the Bot-IoT data set."""
