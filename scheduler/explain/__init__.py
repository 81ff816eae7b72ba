"""Why a pod is Pending or was bound to its node, and the status of a whole cluster. Read-only."""
