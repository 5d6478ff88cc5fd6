"""Lists of indicators of compromise, and the traffic that matches them."""
