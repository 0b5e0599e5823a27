"""The one object that every front end calls. It knows no protobuf, gRPC or asyncio."""
