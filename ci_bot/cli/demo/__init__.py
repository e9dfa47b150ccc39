"""`ci-bot demo`: a real forge, a small fleet and the bot, all on this machine."""
