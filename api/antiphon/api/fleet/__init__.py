"""The processes of a gateway: starting them, finding them, and placing calls on them."""
