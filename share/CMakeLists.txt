foreach(file config.example.toml model.json signatures.toml)
  configure_file(${file} ${PROJECT_BINARY_DIR}/share/sfit/${file} COPYONLY)
  install(FILES ${file} DESTINATION share/sfit)
endforeach()
