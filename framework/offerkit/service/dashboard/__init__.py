"""What each page of the dashboard shows, in words and by the server's clock."""
