"""The ops: validate, plan, and hand the plan to a kernel."""
