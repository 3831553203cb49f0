"""OpenFlow 1.3 on the wire: framing, flow entries, and requests with their answers."""
