"""The running controller: sockets and timers around the network and the defence."""
