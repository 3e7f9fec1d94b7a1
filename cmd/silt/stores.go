package main

// The binary links every store and every catalog.
import (
	_ "github.com/silt/silt/catalog/glue"
	_ "github.com/silt/silt/catalog/hive"
	_ "github.com/silt/silt/catalog/unity"
	_ "github.com/silt/silt/storage/azure"
	_ "github.com/silt/silt/storage/gcs"
	_ "github.com/silt/silt/storage/gdrive"
	_ "github.com/silt/silt/storage/s3"
	_ "github.com/silt/silt/storage/sftp"
)
