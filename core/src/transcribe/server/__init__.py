"""An HTTP server with OpenAI's audio API, live audio over a WebSocket, and one page."""
