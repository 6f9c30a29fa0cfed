"""CrowdRec: which open crowdfunding campaigns to show a backer or a group."""
