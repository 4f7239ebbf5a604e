"""The conversation benchmark. docs/performance.md defines each measure."""
