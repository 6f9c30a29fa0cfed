"""PersonalRank: the random walk with restart on the backer-project graph."""
