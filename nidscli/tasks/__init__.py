"""Work in bounded memory: tasks that run on threads or on a cluster, and the place where they leave what they make."""
