# To see hosts, their pools and what there is to scrape.

node_prefix "" {
  policy = "read"
}

service_prefix "" {
  policy = "read"
}
