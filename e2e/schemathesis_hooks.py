import schemathesis

# It has no way of its own to send a tar, so it sends any bytes as one.
schemathesis.serializer.alias("application/x-tar", "application/octet-stream")
