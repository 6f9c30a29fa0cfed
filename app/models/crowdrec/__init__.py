"""CrowdRec (Rakesh, Lee and Reddy, WSDM 2016): a topic model of what groups of backers choose."""
