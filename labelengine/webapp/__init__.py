"""`labelengine view`: a local web app for browsing and correcting a corpus."""
