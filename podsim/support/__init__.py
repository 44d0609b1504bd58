"""What any long job needs: safe writing, clean stops and progress."""
