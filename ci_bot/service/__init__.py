"""The bot as a service: the receiver, the store, the conversation and `doctor`."""
