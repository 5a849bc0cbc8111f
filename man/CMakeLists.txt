find_program(SCDOC scdoc REQUIRED)
set(pages sfit-sbatch.1 sfit.1 sfit.toml.5)
foreach(page ${pages})
  add_custom_command(OUTPUT ${page} DEPENDS ${page}.scd
                     COMMAND ${SCDOC} < ${CMAKE_CURRENT_SOURCE_DIR}/${page}.scd > ${page})
  string(REGEX MATCH "[0-9]$" section ${page})
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${page} DESTINATION share/man/man${section})
endforeach()
add_custom_target(man ALL DEPENDS ${pages})
