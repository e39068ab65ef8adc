"""Prefect and Dask: jobs, their deployments and tasks, the server and the cluster."""
