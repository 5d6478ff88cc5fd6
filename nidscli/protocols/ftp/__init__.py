"""FTP: logins, and the files on its data connections."""
