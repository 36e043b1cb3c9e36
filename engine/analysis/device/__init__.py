"""How the calls used their device, and what the node did to them."""
