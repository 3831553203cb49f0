"""Made-up traffic as packet rows, for training and tests. It is never sent anywhere.

Recordings show what a few programs do on one network. These scenes fill in the rest: the round
trips, rates, losses and crowds of networks that we have not seen.
"""
