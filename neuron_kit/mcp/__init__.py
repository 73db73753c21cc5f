"""The MCP server: the kit's commands as typed tools for an agent."""
