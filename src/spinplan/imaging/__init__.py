"""Work on whole images: noise estimates, reconstruction, registration and comparison."""
