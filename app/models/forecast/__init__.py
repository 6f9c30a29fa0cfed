"""The funding forecast: whether a campaign will reach its goal, and the sum that it will end with."""
